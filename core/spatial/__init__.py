"""Operations on maps: filters and merging classes."""

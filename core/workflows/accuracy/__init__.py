"""The workflows that assess maps, design samples, estimate areas and cross-validate classifiers."""

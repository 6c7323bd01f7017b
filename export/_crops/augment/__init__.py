"""Makes the augmented images and the outliers that a fit learns from."""

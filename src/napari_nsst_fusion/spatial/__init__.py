"""Matrices, warps and masks, in the forms that a recipe holds."""

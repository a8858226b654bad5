"""The dock that scores fused layers."""

"""The statsmodels face of the package. It checks arguments, calls the layers below and raises their warnings."""

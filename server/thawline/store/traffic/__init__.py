"""Running totals of lists, clicks and conversions. They are kept with the exposures."""

"""Running a function of one value on every value of a format, and tabulating its errors."""

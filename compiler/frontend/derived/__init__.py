"""NumPy's functions, written in NumPy on top of the library, and traced as a user's would be.

Each public function here stands for NumPy's of the same name.
"""

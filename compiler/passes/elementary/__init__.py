"""Math functions as vector code, within 4 ulp over their whole range. A family a file."""

"""The checker, and each lesson's exercises with their answers and known mistakes."""

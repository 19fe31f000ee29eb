"""Finds better schedules than the cost model's by measuring, and remembers them."""

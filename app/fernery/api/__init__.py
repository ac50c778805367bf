"""The HTTP interface. `app.py` puts it together; `routes/` has one file a resource."""

"""The pipeline that every call takes. Start reading at `pipeline.py`."""

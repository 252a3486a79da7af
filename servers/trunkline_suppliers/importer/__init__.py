"""Purchasing records, from the files that an ERP exports into the store."""

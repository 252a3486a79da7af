"""What the host keeps: the record and journal, approvals, pins, long results and rates."""

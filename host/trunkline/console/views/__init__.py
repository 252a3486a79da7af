"""What the templates are given about an approval, a call, a turn, a form or a result."""

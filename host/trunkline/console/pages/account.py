"""A person's own secrets and sign-ins."""

from starlette.routing import Route

ROUTES: list[Route] = []

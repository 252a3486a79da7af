"""The ticket or the passage that an answer cites."""

from starlette.routing import Route

ROUTES: list[Route] = []

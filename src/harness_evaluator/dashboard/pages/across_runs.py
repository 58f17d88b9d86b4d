"""Two runs side by side, and each arm's trend: the pages, and their JSON."""

from fastapi import APIRouter

router = APIRouter()

"""Monitors: their pages and their API."""

from fastapi import APIRouter

from calibrant.server.monitors import api, pages

router = APIRouter()
router.include_router(api.router)
router.include_router(pages.router)

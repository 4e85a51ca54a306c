"""How a route says who may use it."""

from typing import Any

from fastapi import Depends, HTTPException, Request

from db.roles import Role


def needs(role: Role) -> Any:
    """For the `dependencies` of a route or router."""

    async def check(request: Request) -> None:
        caller = request.state.caller
        if not caller.role.includes(role):
            raise HTTPException(403, f"This needs the role {role}, and {caller.name} has the role {caller.role}.")

    return Depends(check)

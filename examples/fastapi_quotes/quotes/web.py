from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from fastapi import FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from jobyard import NotFound
from jobyard.errors import Refused
from quotes.jobs import Quote, Shipment, app, quote_shipment

# A real service would take the customer from its sign-in.
Customer = Annotated[str, Header()]


class Status(BaseModel):
    id: int
    state: str
    detail: str
    quote: Quote | None


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    yield
    await app.close()


api = FastAPI(lifespan=lifespan)


@api.exception_handler(Refused)
async def refused(_: Request, error: Refused) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, error.status)


@api.post("/quotes", status_code=202)
async def ask_for_quote(shipment: Shipment, customer: Customer) -> dict[str, int]:
    job = await quote_shipment.options(tenant=customer).enqueue(shipment)
    return {"id": job.id}


@api.get("/quotes/{job_id}")
async def show_status(job_id: int, customer: Customer) -> Status:
    with suppress(NotFound):
        job = await quote_shipment.job(job_id).info()
        # Ids are easy to guess, and the app may read all of its jobs.
        if job.tenant == customer:
            return Status(id=job.id, state=job.state, detail=job.detail, quote=job.result)
    raise HTTPException(404, "there is no such quote")

"""An OTLP/HTTP collector that keeps what it is sent."""

from types import SimpleNamespace

from aiohttp import web
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from jobyard_server.runtime.probes import serving
from tests.support.processes import free_port
from tests.support.waiting import until


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector:
    def __init__(self):
        self.port = free_port()
        self.spans, self.metrics, self.received = [], [], b""

    @classmethod
    async def start(cls, yard):
        collector, app = cls(), web.Application()
        app.add_routes(
            [web.post("/v1/traces", collector._traces), web.post("/v1/metrics", collector._metrics)]
        )
        await yard.enter_async_context(serving(app, "127.0.0.1", collector.port))
        return collector

    @property
    def variables(self):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.port}"}

    def find(self, name, **fields):
        return [s for s in self.spans if s.name == name and fields.items() <= vars(s).items()]

    async def span(self, name, **fields):
        (found,) = await until(lambda: self.find(name, **fields))
        return found

    def ancestors(self, span):
        """The names of the spans above it, the nearest first."""
        above = [each for each in self.spans if (each.trace, each.id) == (span.trace, span.parent)]
        return [above[0].name, *self.ancestors(above[0])] if above else []

    def points(self, name, **labels):
        """Of every export so far."""
        return [
            point
            for _, metric in self.metrics
            if metric.name == name
            for point in getattr(metric, metric.WhichOneof("data")).data_points
            if labels.items() <= plain(point.attributes).items()
        ]

    async def _read(self, request, kind):
        body = await request.read()
        self.received += body
        return kind.FromString(body)

    async def _traces(self, request):
        for group in (await self._read(request, ExportTraceServiceRequest)).resource_spans:
            self.spans += [
                SimpleNamespace(
                    service=plain(group.resource.attributes)["service.name"],
                    name=span.name,
                    kind=Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                    trace=span.trace_id.hex(),
                    id=span.span_id.hex(),
                    parent=span.parent_span_id.hex(),
                    failed=span.status.code == Status.STATUS_CODE_ERROR,
                    attributes=plain(span.attributes),
                    job=plain(span.attributes).get("messaging.message.id"),
                )
                for scope in group.scope_spans
                for span in scope.spans
            ]
        return web.Response()

    async def _metrics(self, request):
        for group in (await self._read(request, ExportMetricsServiceRequest)).resource_metrics:
            service = plain(group.resource.attributes)["service.name"]
            self.metrics += [(service, metric) for scope in group.scope_metrics for metric in scope.metrics]
        return web.Response()

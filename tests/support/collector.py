"""A collector of traces on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_rpc


class Collector:
    """An OTLP receiver, over HTTP and gRPC."""

    def __init__(self):
        self.requests = requests = []

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                requests.append(otlp.ExportTraceServiceRequest.FromString(body))
                self.send_response(200)
                self.end_headers()

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        threading.Thread(target=self.http.serve_forever, args=(0.05,), daemon=True).start()
        self.grpc = grpc.server(ThreadPoolExecutor(1))
        otlp_rpc.add_TraceServiceServicer_to_server(self, self.grpc)
        self.ports = {
            "http/protobuf": self.http.server_port,
            "grpc": self.grpc.add_insecure_port("127.0.0.1:0"),
        }
        self.grpc.start()

    def Export(self, request, context):
        self.requests.append(request)
        return otlp.ExportTraceServiceResponse()

    def spans(self):
        resources = [r for request in self.requests for r in request.resource_spans]
        return {span.name: span for r in resources for s in r.scope_spans for span in s.spans}

    def close(self):
        self.http.shutdown()
        self.http.server_close()
        self.grpc.stop(0)

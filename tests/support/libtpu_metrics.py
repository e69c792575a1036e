"""libtpu's metrics service as tpu-info's proto files describe it, served by the real grpcio and protobuf."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_MESSAGES = {
    "MetricRequest": {"metric_name": (1, "string"), "skip_node_aggregation": (2, "bool")},
    "MetricResponse": {"metric": (1, "TPUMetric")},
    "TPUMetric": {"name": (1, "string"), "description": (2, "string"), "metrics": (3, "Metric")},
    "Metric": {"attribute": (1, "Attribute"), "timestamp": (2, "Timestamp"), "gauge": (3, "Gauge")},
    "Timestamp": {"seconds": (1, "int64"), "nanos": (2, "int32")},
    "Attribute": {"key": (1, "string"), "value": (2, "AttrValue")},
    "AttrValue": {"string_attr": (1, "string"), "int_attr": (3, "int64"), "double_attr": (4, "double")},
    "Gauge": {"as_double": (1, "double"), "as_int": (2, "int64"), "as_string": (3, "string")},
}
USED, TOTAL = "tpu.runtime.hbm.memory.usage.bytes", "tpu.runtime.hbm.memory.total.bytes"
DUTY = "tpu.runtime.tensorcore.dutycycle.percent"


def _classes():
    file = descriptor_pb2.FileDescriptorProto(name="metrics.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            typed = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            label = _Field.LABEL_REPEATED if field == "metrics" else _Field.LABEL_OPTIONAL
            message.field.add(name=field, number=number, label=label, **typed)
        if name in ("AttrValue", "Gauge"):
            message.oneof_decl.add(name="value")
            for field in message.field:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(n)) for n in ("MetricRequest", "MetricResponse")]


@contextlib.contextmanager
def serving(metrics, local_credentials=False):
    """Yields its port. `metrics` has for each name the values by device."""
    request_class, response_class = _classes()

    def answer(request, context):
        if request.metric_name not in metrics:
            context.abort(grpc.StatusCode.NOT_FOUND, "no such metric")
        kinds = {int: "as_int", float: "as_double", str: "as_string"}
        readings = [
            {
                "attribute": {"key": "device-id", "value": {"int_attr": device}},
                "timestamp": {"seconds": 1_800_000_000, "nanos": 5},
                "gauge": {kinds[type(value)]: value},
            }
            for device, value in metrics[request.metric_name].items()
        ]
        return response_class(metric={"name": request.metric_name, "description": "x" * 20_000, "metrics": readings})

    method = grpc.unary_unary_rpc_method_handler(answer, request_class.FromString, response_class.SerializeToString)
    service = "tpu.monitoring.runtime.RuntimeMetricService"
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(service, {"GetRuntimeMetric": method})]
    )
    if local_credentials:
        port = server.add_secure_port("127.0.0.1:0", grpc.local_server_credentials())
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()

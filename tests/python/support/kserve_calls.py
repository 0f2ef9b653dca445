"""Calls the model "held", which doubles, through KServe's clients: kserve_calls.py HTTP GRPC."""

import asyncio
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

X = np.float32([[1, 2, 3], [4, 5, 6]])


def request(binary):
    tensor = InferInput("x", list(X.shape), "FP32")
    tensor.set_data_from_numpy(X, binary_data=binary)
    return InferRequest("held", [tensor], request_id="7")


async def main(url, grpc_address):
    async with InferenceRESTClient(RESTConfig(protocol="v1")) as client:
        assert await client.is_server_live(url) and await client.is_model_ready(url, "held")
        reply = await client.infer(url, {"instances": X.tolist()}, "held")
        assert reply == {"predictions": (2 * X).tolist()}

    replies = []
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        assert await client.is_server_live(url) and await client.is_server_ready(url)
        assert await client.is_model_ready(url, "held")
        assert not await client.is_model_ready(url, "absent")
        replies += [await client.infer(url, request(binary), "held") for binary in (False, True)]
    async with InferenceGRPCClient(grpc_address) as client:
        assert await client.is_server_ready() and await client.is_model_ready("held")
        replies += [await client.infer(request(binary)) for binary in (False, True)]
    for reply in replies:
        assert reply.id == "7"
        np.testing.assert_array_equal(reply.outputs[0].as_numpy(), 2 * X)


asyncio.run(main(f"http://127.0.0.1:{sys.argv[1]}", f"127.0.0.1:{sys.argv[2]}"))

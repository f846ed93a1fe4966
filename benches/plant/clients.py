"""Reads the plant with bacpypes3 or pymodbus, in the largest batches that fit, and only keeps the values.

Its arguments are the bus and the number of devices. Given a number of polls as a line of input, it makes
them at the gateway's pace, and prints the CPU microseconds that a point took.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable

from bacpypes3.apdu import ReadPropertyMultipleRequest
from bacpypes3.app import Application
from bacpypes3.basetypes import PropertyReference, ReadAccessSpecification, StatusFlags
from bacpypes3.local.device import DeviceObject
from bacpypes3.local.networkport import NetworkPortObject
from bacpypes3.pdu import Address
from bacpypes3.primitivedata import Real
from pymodbus.client import AsyncModbusTcpClient

POINTS = 100
POLL_SECONDS = 10
Poll = Callable[[], Awaitable[list[float]]]


async def bacnet_polls(devices: int) -> list[Poll]:
    own = DeviceObject(objectIdentifier="device,4000", objectName="client", vendorIdentifier=999)
    port = NetworkPortObject("127.0.0.9/32:47809", objectIdentifier="network-port,1", objectName="ip")
    application = Application.from_object_list([own, port])
    wanted = [PropertyReference(propertyIdentifier=it) for it in ("present-value", "status-flags")]
    objects = [
        ReadAccessSpecification(objectIdentifier=f"analog-input,{n}", listOfPropertyReferences=wanted)
        for n in range(POINTS)
    ]

    def of_device(address: Address) -> Poll:
        async def poll() -> list[float]:
            values = []
            for batch in (objects[:50], objects[50:]):
                request = ReadPropertyMultipleRequest(listOfReadAccessSpecs=batch, destination=address)
                for result in (await application.request(request)).listOfReadAccessResults:
                    value, flags = (it.readResult.propertyValue for it in result.listOfResults)
                    if not any(flags.cast_out(StatusFlags)):
                        values.append(value.cast_out(Real))
            return values

        return poll

    return [of_device(Address(f"127.0.1.{n + 1}")) for n in range(devices)]


async def modbus_polls(devices: int) -> list[Poll]:
    async def of_device(host: str) -> Poll:
        client = AsyncModbusTcpClient(host)
        await client.connect()

        async def poll() -> list[float]:
            reply = await client.read_holding_registers(0, count=POINTS)
            return [(word - (word & 0x8000) * 2) / 10 for word in reply.registers]

        return poll

    return [await of_device(f"127.0.1.{n + 1}") for n in range(devices)]


async def main(bus: str, devices: int) -> None:
    polls = await (bacnet_polls if bus == "bacnet" else modbus_polls)(devices)
    await polls[0]()
    print("ready", flush=True)
    rounds = int(await asyncio.to_thread(sys.stdin.readline))
    started = time.process_time()
    for _ in range(rounds):
        *read, _ = await asyncio.gather(*(poll() for poll in polls), asyncio.sleep(POLL_SECONDS))
        assert all(len(values) == POINTS for values in read)
    print((time.process_time() - started) * 1e6 / (rounds * devices * POINTS), flush=True)


asyncio.run(main(sys.argv[1], int(sys.argv[2])))

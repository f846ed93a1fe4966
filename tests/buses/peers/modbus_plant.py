"""A controller with a gap in its registers, served by pymodbus: over TCP at port 5020, and in RTU
frames at 5021."""

import asyncio
import sys

from pymodbus import FramerType
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice


def controller():
    registers = [
        SimData(0, values=[215, 0xFFC9], datatype=DataType.REGISTERS),
        SimData(3, values=[0b100], datatype=DataType.REGISTERS),
        SimData(10, values=612.5, datatype=DataType.FLOAT32),
        SimData(20, values=5_000_000_000, datatype=DataType.UINT64),
    ]
    return SimDevice(id=1, simdata=registers)


async def main():
    for port, framer in [(5020, FramerType.SOCKET), (5021, FramerType.RTU)]:
        server = ModbusTcpServer(controller(), address=("127.0.0.1", port), framer=framer)
        await server.serve_forever(background=True)
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())

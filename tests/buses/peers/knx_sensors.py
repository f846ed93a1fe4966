"""KNX sensors, played by xknx through a tunnel. Each line of input is `GROUP DPT VALUE`.

The thermometer at 3/0/1 never sends by itself, and answers when it is asked.
"""

import asyncio
import json
import sys

from xknx import XKNX
from xknx.dpt import DPTArray, DPTBase, DPTBinary, DPTTemperature
from xknx.io import ConnectionConfig, ConnectionType
from xknx.telegram import GroupAddress, Telegram
from xknx.telegram.apci import GroupValueRead, GroupValueResponse, GroupValueWrite


def payload(dpt, text):
    if dpt == "raw":
        return DPTArray(tuple(bytes.fromhex(text)))
    if dpt == "bit":
        return DPTBinary(int(text))
    return DPTBase.parse_transcoder(dpt).to_knx(json.loads(text))


async def main():
    def answer(telegram):
        group = telegram.destination_address
        if isinstance(telegram.payload, GroupValueRead) and group == GroupAddress("3/0/1"):
            response = GroupValueResponse(DPTTemperature.to_knx(19.5))
            bus.telegrams.put_nowait(Telegram(group, payload=response))

    tunnel = ConnectionConfig(
        connection_type=ConnectionType.TUNNELING, gateway_ip="127.0.0.1", local_ip="127.0.0.1"
    )
    async with XKNX(connection_config=tunnel, telegram_received_cb=answer) as bus:
        print("ready", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            group, dpt, value = line.split()
            await bus.telegrams.put(Telegram(GroupAddress(group), payload=GroupValueWrite(payload(dpt, value))))
            await bus.telegrams.join()
            print("done", flush=True)


asyncio.run(main())

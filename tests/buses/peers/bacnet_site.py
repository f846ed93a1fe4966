"""A small BACnet site, served by bacpypes3. Each line of input is `DEVICE OBJECT PROPERTY VALUE`.

1001, at 127.0.0.2, is an air handler, a BBMD and the router to network 5.
2001, on network 5, is like a small MS/TP controller: short messages, no segmentation and no
ReadPropertyMultiple.
"""

import asyncio
import json
import sys

from bacpypes3.app import Application
from bacpypes3.basetypes import BDTEntry, IPMode
from bacpypes3.errors import UnrecognizedService
from bacpypes3.local.analog import AnalogInputObject, AnalogValueObject
from bacpypes3.local.binary import BinaryInputObject
from bacpypes3.local.device import DeviceObject
from bacpypes3.local.multistate import MultiStateValueObject
from bacpypes3.local.networkport import NetworkPortObject
from bacpypes3.primitivedata import ObjectIdentifier
from bacpypes3.vlan import VirtualNetwork

SOUND = {"outOfService": False, "eventState": "normal", "reliability": "no-fault-detected"}


class SmallController(Application):
    async def do_ReadPropertyMultipleRequest(self, apdu):
        raise UnrecognizedService()


def point(kind, identifier, name, value, **more):
    return kind(objectIdentifier=identifier, objectName=name, presentValue=value, **SOUND | more)


def measured(number, name, value, units="degrees-celsius", **more):
    identifier = f"analog-input,{number}"
    return point(AnalogInputObject, identifier, name, value, units=units, covIncrement=0.1, **more)


def spares(count):
    return [
        point(AnalogValueObject, f"analog-value,{n}", f"Spare {n}", n, units="no-units", covIncrement=1)
        for n in range(count)
    ]


def device(number, name, **more):
    return DeviceObject(objectIdentifier=f"device,{number}", objectName=name, vendorIdentifier=999, **more)


def port(number, network, *address, **more):
    return NetworkPortObject(
        *address,
        objectIdentifier=f"network-port,{number}",
        objectName=f"Port {number}",
        networkNumber=network,
        networkNumberQuality="configured",
        **more,
    )


def on_trunk(number, mac):
    virtual = {"networkType": "virtual", "networkInterfaceName": "trunk"}
    return port(number, 5, protocolLevel="bacnet-application", macAddress=bytes([mac]), **virtual)


async def main():
    VirtualNetwork("trunk")
    ethernet = port(1, 1, "127.0.0.2/8:47808")
    ethernet.bacnetIPMode = IPMode.bbmd
    ethernet.bbmdAcceptFDRegistrations = True
    ethernet.bbmdForeignDeviceTable = []
    ethernet.bbmdBroadcastDistributionTable = [BDTEntry("127.0.0.2:47808")]
    modes = {"numberOfStates": 3, "stateText": ["Off", "Occupied", "Night purge"]}
    air_handler = [
        device(1001, "AHU-1", maxApduLengthAccepted=1476, segmentationSupported="segmented-both"),
        ethernet,
        on_trunk(2, 1),
        measured(1, "Supply air", 18.5),
        measured(2, "Außenluft", 50.0, "degrees-fahrenheit"),
        measured(3, "Broken", -40.0, reliability="open-loop"),
        measured(4, "Forced", 19.0, outOfService=True),
        measured(5, "Not a number", float("nan")),
        measured(6, "Duct static", 1.0, "inches-of-water"),
        measured(7, "=Return humidity", 45.0, "percent-relative-humidity"),
        point(BinaryInputObject, "binary-input,1", "Door", "active", polarity="normal"),
        point(MultiStateValueObject, "multi-state-value,1", "Mode", 3, **modes),
        *spares(320),
    ]
    room = [
        device(2001, "VAV-7", maxApduLengthAccepted=206, segmentationSupported="no-segmentation"),
        on_trunk(1, 7),
        measured(1, "Room temperature", 23.0),
        *spares(45),
    ]
    devices = {
        "1001": Application.from_object_list(air_handler),
        "2001": SmallController.from_object_list(room),
    }
    await asyncio.sleep(0.2)
    print("ready", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        number, identifier, name, value = line.split()
        setattr(devices[number].get_object_id(ObjectIdentifier(identifier)), name, json.loads(value))
        print("done", flush=True)


asyncio.run(main())

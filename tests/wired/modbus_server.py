"""A thermometer and a rain gauge on the serial port that is named, served by pymodbus 3.0."""

import sys

from pymodbus.datastore import ModbusServerContext, ModbusSlaveContext, ModbusSparseDataBlock
from pymodbus.server import StartSerialServer
from pymodbus.transaction import ModbusRtuFramer


def device(**tables: dict[int, int]) -> ModbusSlaveContext:
    blocks = {name: ModbusSparseDataBlock(values) for name, values in tables.items()}
    return ModbusSlaveContext(zero_mode=True, **blocks)


devices = {
    1: device(di={0: 0}, ir={1: 0xFFC9, 2: 712}, hr={20: 0x999A, 21: 0x41AD}, co={3: 1}),
    0xC0: device(di={0: 0}, ir={8: 0xE240, 9: 1}),
}
StartSerialServer(
    context=ModbusServerContext(slaves=devices, single=False),
    framer=ModbusRtuFramer,
    port=sys.argv[1],
    baudrate=9600,
)

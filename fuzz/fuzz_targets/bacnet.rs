//! BACnet/IP datagrams, down to the values in them.
#![no_main]

libfuzzer_sys::fuzz_target!(|datagram: &[u8]| {
    eaves::sources::bacnet::values_in(datagram);
});

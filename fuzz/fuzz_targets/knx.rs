//! KNXnet/IP frames, and their telegrams under each datapoint type.
#![no_main]

libfuzzer_sys::fuzz_target!(|datagram: &[u8]| {
    eaves::sources::knx::values_in(datagram);
});

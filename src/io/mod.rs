//! The edge: ports, sockets, clocks and disks. Nothing here decides what a reading means.

pub mod backoff;

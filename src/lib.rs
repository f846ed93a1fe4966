//! A building-automation sensor gateway.

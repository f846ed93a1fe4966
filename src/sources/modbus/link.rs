//! What polling needs from a serial bus and from a TCP connection alike.

use std::io;
use std::time::Duration;

use tokio_modbus::ExceptionCode;
use tokio_modbus::client::Context;
use tokio_modbus::prelude::{Client, Request as WireRequest, Response};

use super::registers::{Function, Request};

pub(super) enum Failure {
    Silence,
    /// A reply that is not to this request.
    Mismatch,
}

/// A request's registers or the device's exception, unless the device failed to answer it.
pub(super) type Reply = Result<Result<Vec<u16>, ExceptionCode>, Failure>;

/// An error of either method means that the whole line is gone.
pub(super) trait Link {
    /// Sends a request once, and waits for its reply for at most `limit`.
    async fn ask(&mut self, address: u8, request: &Request, limit: Duration) -> io::Result<Reply>;

    /// Throws away what may still come in answer to earlier requests.
    async fn drain(&mut self, limit: Duration) -> io::Result<()>;

    /// Watches the line between requests.
    async fn idle(&mut self) -> io::Error;
}

/// The only requests that eaves can make are these four reads.
pub(super) async fn call(client: &mut Context, request: &Request) -> io::Result<Reply> {
    let Request { function, start, count, .. } = *request;
    let read = match function {
        Function::Coils => WireRequest::ReadCoils(start, count),
        Function::DiscreteInputs => WireRequest::ReadDiscreteInputs(start, count),
        Function::HoldingRegisters => WireRequest::ReadHoldingRegisters(start, count),
        Function::InputRegisters => WireRequest::ReadInputRegisters(start, count),
    };
    Ok(match client.call(read).await {
        Ok(Ok(response)) => words(response, count.into()).map(Ok).ok_or(Failure::Mismatch),
        // A converter says so for a device behind it that does not answer.
        Ok(Err(ExceptionCode::GatewayPathUnavailable | ExceptionCode::GatewayTargetDevice)) => {
            Err(Failure::Silence)
        }
        Ok(Err(code)) => Ok(Err(code)),
        Err(tokio_modbus::Error::Transport(error))
            if error.kind() != io::ErrorKind::InvalidData =>
        {
            return Err(error);
        }
        Err(_) => Err(Failure::Mismatch),
    })
}

/// The registers or bits of a response, if there are as many as were asked for.
fn words(response: Response, count: usize) -> Option<Vec<u16>> {
    let words = match response {
        Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) => {
            bits.into_iter().take(count).map(u16::from).collect()
        }
        Response::ReadHoldingRegisters(words) | Response::ReadInputRegisters(words) => words,
        _ => return None,
    };
    (words.len() == count).then_some(words)
}

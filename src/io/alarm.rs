//! A timer that wakes its thread exactly once.
//!
//! Tokio's timers wake it two or three times, as they move down the levels of their wheel. That
//! would be most of what a gateway at rest does, so those that recur for ever are alarms.

use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

#[cfg(target_os = "linux")]
pub struct Alarm(tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>);

#[cfg(not(target_os = "linux"))]
pub struct Alarm(std::pin::Pin<Box<tokio::time::Sleep>>);

impl Alarm {
    pub async fn ring(&mut self) {
        std::future::poll_fn(|cx| self.poll(cx)).await;
    }
}

#[cfg(target_os = "linux")]
impl Alarm {
    pub fn after(delay: Duration) -> io::Result<Alarm> {
        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
        use tokio::io::{Interest, unix::AsyncFd};

        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        #[allow(deprecated, reason = "it is sound for an `OwnedFd`, and its successor is unsafe")]
        let mut alarm = Alarm(AsyncFd::with_interest(timer, Interest::READABLE)?);
        alarm.set(delay);
        Ok(alarm)
    }

    /// Replaces the earlier setting, even if that has become due unnoticed.
    pub fn set(&mut self, delay: Duration) {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};

        // A time of zero would switch the timer off.
        let it_value = delay.max(Duration::from_nanos(1)).try_into();
        let it_value = it_value.unwrap_or(Timespec { tv_sec: i32::MAX.into(), tv_nsec: 0 });
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        // It fails only for a time or a descriptor that is not valid.
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once).ok();
    }

    /// Ready when the time has come. [`Alarm::set`] must follow before the next call.
    pub fn poll(&mut self, cx: &mut Context) -> Poll<()> {
        while let Poll::Ready(Ok(mut ready)) = self.0.poll_read_ready(cx) {
            ready.clear_ready();
            if rustix::io::read(&self.0, &mut [0; 8]).is_ok() {
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }
}

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub fn after(delay: Duration) -> io::Result<Alarm> {
        Ok(Alarm(Box::pin(tokio::time::sleep(delay))))
    }

    pub fn set(&mut self, delay: Duration) {
        self.0.set(tokio::time::sleep(delay));
    }

    pub fn poll(&mut self, cx: &mut Context) -> Poll<()> {
        self.0.as_mut().poll(cx)
    }
}

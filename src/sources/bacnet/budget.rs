//! How much to ask a device for at once.

use super::wire::MAX_APDU;

/// The least that the standard lets a device take.
pub(super) const MIN_APDU: u16 = 50;
/// How many good replies come before a longer batch is tried again, the first time.
const FIRST_PATIENCE: u32 = 50;

/// How many bytes a reply may be expected to have. At 0, properties are read one by one.
///
/// It shrinks when a batch fails. That may have been a passing fault, so it grows again after a
/// run of good replies, and a device that really takes less is tried less often each time.
#[derive(Default)]
pub(super) struct Budget {
    bytes: usize,
    claimed: usize,
    good_replies: u32,
    patience: u32,
}

impl Budget {
    /// For a device that says that it takes messages of this length.
    pub fn new(max_apdu: u16) -> Budget {
        const HEADER: usize = 4;
        let bytes = usize::from(max_apdu.clamp(MIN_APDU, MAX_APDU)) - HEADER;
        Budget { bytes, claimed: bytes, good_replies: 0, patience: FIRST_PATIENCE }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        (self.bytes, self.good_replies) = (bytes, 0);
    }

    pub fn note_good_reply(&mut self) {
        self.good_replies = self.good_replies.saturating_add(1);
        if self.bytes < self.claimed && self.good_replies >= self.patience {
            (self.bytes, self.patience) = (self.claimed, self.patience.saturating_mul(8));
        }
    }
}

//! The framing of stdio: one message a line, however reads happen to cut the stream.

use crate::MAX_MESSAGE_BYTES;

/// One huge message should not cost memory for the rest of a session.
const KEPT_CAPACITY: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Line<'a> {
    /// Without its line feed.
    Whole(&'a [u8]),
    /// The start of a line that is longer than [`MAX_MESSAGE_BYTES`].
    TooLong(&'a [u8]),
}

#[derive(Debug, Default)]
pub struct Lines {
    start: Vec<u8>,
    overflowed: bool,
}

impl Lines {
    /// Hands over each line that `bytes` complete.
    pub fn push(&mut self, mut bytes: &[u8], mut each: impl FnMut(Line<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            let (line, rest) = bytes.split_at(end);
            if self.start.is_empty() && line.len() <= MAX_MESSAGE_BYTES {
                each(Line::Whole(line));
            } else {
                self.keep(line);
                self.finish(&mut each);
            }
            bytes = rest.get(1..).unwrap_or_default();
        }
        self.keep(bytes);
    }

    /// Hands over a last line without a line feed, which some clients read.
    pub fn finish(&mut self, mut each: impl FnMut(Line<'_>)) {
        if std::mem::take(&mut self.overflowed) {
            each(Line::TooLong(&self.start));
        } else if !self.start.is_empty() {
            each(Line::Whole(&self.start));
        }
        self.start.clear();
        self.start.shrink_to(KEPT_CAPACITY);
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = MAX_MESSAGE_BYTES - self.start.len();
        self.overflowed |= bytes.len() > room;
        self.start.extend_from_slice(bytes.get(..room).unwrap_or(bytes));
    }
}

//! Protobuf's wire format, written in one pass. A message library would build a tree for each of millions of events.

#[derive(Default)]
pub struct Wire {
    pub bytes: Vec<u8>,
    /// Where the length of each message that is open goes.
    open: Vec<usize>,
}

#[inline]
fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

impl Wire {
    #[inline]
    pub fn number(&mut self, field: u64, value: u64) -> &mut Self {
        varint(&mut self.bytes, field << 3);
        varint(&mut self.bytes, value);
        self
    }

    pub fn fixed(&mut self, field: u64, value: u64) -> &mut Self {
        varint(&mut self.bytes, field << 3 | 1);
        self.bytes.extend_from_slice(&value.to_le_bytes());
        self
    }

    pub fn blob(&mut self, field: u64, bytes: &[u8]) -> &mut Self {
        varint(&mut self.bytes, field << 3 | 2);
        varint(&mut self.bytes, bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn open(&mut self, field: u64) -> &mut Self {
        varint(&mut self.bytes, field << 3 | 2);
        self.open.push(self.bytes.len());
        self.bytes.push(0);
        self
    }

    #[inline]
    pub fn close(&mut self) -> &mut Self {
        let at = self.open.pop().expect("a message is open");
        match self.bytes.len() - at - 1 {
            len @ ..0x80 => self.bytes[at] = len as u8,
            len => self.widen(at, len),
        }
        self
    }

    fn widen(&mut self, at: usize, len: usize) {
        let end = self.bytes.len();
        varint(&mut self.bytes, len as u64);
        let (width, mut digits) = (self.bytes.len() - end, [0; 10]);
        digits[..width].copy_from_slice(&self.bytes[end..]);
        self.bytes.copy_within(at + 1..end, at + width);
        self.bytes[at..at + width].copy_from_slice(&digits[..width]);
        self.bytes.pop();
    }
}

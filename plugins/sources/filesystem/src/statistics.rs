use std::io;

use perfrig_machine::Tally;

/// Reads, bytes read, writes, bytes written.
pub type Io = [u64; 4];

/// The counters of one kind of storage.
pub trait Statistics: Send {
    /// Updates `tally` for every mount or device, or for none. Unless `thorough`, it may skip
    /// a costly search for new ones.
    fn read(&mut self, thorough: bool, tally: &mut Tally<4>) -> io::Result<()>;
}

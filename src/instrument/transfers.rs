//! Keeps several bulk transfers in flight, so that the system empties a device's buffer even while
//! this program does not run.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A cancelled transfer ends at once, unless the system's USB driver hangs.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// One request for a pipe's next bytes. A pipe serves its requests in the order they were submitted.
pub trait Transfer {
    fn submit(&mut self) -> rusb::Result<()>;
    /// Its bytes or its failure, once it has ended.
    fn outcome(&self) -> Option<rusb::Result<&[u8]>>;
    /// Waits until any transfer of the device ends, or this long.
    fn wait(&self, timeout: Duration) -> rusb::Result<()>;
    /// It still has to end afterwards.
    fn cancel(&mut self);
}

/// Transfers in flight, the oldest first. They have no timeout of their own, since one that timed
/// out would be cancelled and leave the pipe unread.
pub struct Queue<T: Transfer>(VecDeque<T>);

impl<T: Transfer> Queue<T> {
    pub fn start(transfers: impl Iterator<Item = rusb::Result<T>>) -> rusb::Result<Self> {
        let mut queue = Self(VecDeque::new());
        for transfer in transfers {
            let mut transfer = transfer?;
            transfer.submit()?;
            queue.0.push_back(transfer);
        }
        Ok(queue)
    }

    /// The bytes of the oldest transfer, which then goes to the back.
    pub fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> rusb::Result<usize> {
        let oldest = self.0.front_mut().ok_or(rusb::Error::NotFound)?;
        let deadline = Instant::now() + timeout;
        let mut has_timed_out = false;
        let received = loop {
            match oldest.outcome() {
                Some(bytes) => break bytes.and_then(|bytes| copy(bytes, buffer)),
                None if has_timed_out => return Err(rusb::Error::Timeout),
                None => {}
            }
            // The last look comes after the deadline, so that a pause of ours is no timeout.
            let left = deadline.saturating_duration_since(Instant::now());
            has_timed_out = left.is_zero();
            oldest.wait(left)?;
        };
        match oldest.submit() {
            Ok(()) => self.0.rotate_left(1),
            // The bytes of the others are still good, and the last one to go gives the cause.
            Err(error) => {
                self.0.pop_front();
                if self.0.is_empty() {
                    return received.and(Err(error));
                }
            }
        }
        received
    }
}

fn copy(bytes: &[u8], buffer: &mut [u8]) -> rusb::Result<usize> {
    buffer.get_mut(..bytes.len()).ok_or(rusb::Error::Overflow)?.copy_from_slice(bytes);
    Ok(bytes.len())
}

impl<T: Transfer> Drop for Queue<T> {
    fn drop(&mut self) {
        self.0.iter_mut().rev().for_each(T::cancel);
        let deadline = Instant::now() + CANCEL_TIMEOUT;
        for transfer in &self.0 {
            while transfer.outcome().is_none() && Instant::now() < deadline {
                // A wait that fails is tried again until the deadline.
                let _ = transfer.wait(deadline.saturating_duration_since(Instant::now()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::*;

    /// A pipe whose device counts, one byte to a transfer.
    #[derive(Default)]
    struct Pipe {
        in_flight: VecDeque<usize>,
        /// Those that have ended, until a wait notices it.
        ended: Vec<(usize, rusb::Result<u8>)>,
        noticed: [Option<rusb::Result<u8>>; 4],
        count: u8,
        is_unplugged: bool,
    }

    impl Pipe {
        /// Gives how many bytes found no transfer.
        fn send(&mut self, bytes: usize) -> usize {
            let taken = bytes.min(self.in_flight.len());
            for number in self.in_flight.drain(..taken) {
                self.count += 1;
                self.ended.push((number, Ok(self.count)));
            }
            bytes - taken
        }
    }

    struct Mock(usize, Rc<RefCell<Pipe>>);

    impl Transfer for Mock {
        fn submit(&mut self) -> rusb::Result<()> {
            let mut pipe = self.1.borrow_mut();
            if pipe.is_unplugged {
                return Err(rusb::Error::NoDevice);
            }
            pipe.noticed[self.0] = None;
            pipe.in_flight.push_back(self.0);
            Ok(())
        }

        fn outcome(&self) -> Option<rusb::Result<&[u8]>> {
            static BYTES: [u8; 10] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9];
            let noticed = self.1.borrow().noticed[self.0]?;
            Some(noticed.map(|count| std::slice::from_ref(&BYTES[usize::from(count)])))
        }

        fn wait(&self, _: Duration) -> rusb::Result<()> {
            let pipe = &mut *self.1.borrow_mut();
            pipe.ended.drain(..).for_each(|(number, it)| pipe.noticed[number] = Some(it));
            Ok(())
        }

        fn cancel(&mut self) {
            let pipe = &mut *self.1.borrow_mut();
            if let Some(place) = pipe.in_flight.iter().position(|&number| number == self.0) {
                pipe.in_flight.remove(place);
                pipe.ended.push((self.0, Err(rusb::Error::Interrupted)));
            }
        }
    }

    fn start() -> (Queue<Mock>, Rc<RefCell<Pipe>>) {
        let pipe = Rc::<RefCell<Pipe>>::default();
        (Queue::start((0..4).map(|number| Ok(Mock(number, pipe.clone())))).unwrap(), pipe)
    }

    fn read(queue: &mut Queue<Mock>) -> rusb::Result<u8> {
        let mut byte = [0];
        queue.read(&mut byte, Duration::ZERO).map(|_| byte[0])
    }

    #[test]
    fn what_comes_while_nobody_reads_is_kept_in_order_and_a_timeout_cancels_nothing() {
        let (mut queue, pipe) = start();
        let mut bytes = Vec::new();
        for sent in [3, 4, 2] {
            assert_eq!(pipe.borrow_mut().send(sent), 0);
            bytes.extend((0..sent).map(|_| read(&mut queue).unwrap()));
            assert_eq!(read(&mut queue), Err(rusb::Error::Timeout));
            assert_eq!(pipe.borrow().in_flight.len(), 4);
        }
        assert_eq!(bytes, [1, 2, 3, 4, 5, 6, 7, 8, 9]);
        drop(queue);
        assert!(pipe.borrow().noticed.iter().all(Option::is_some));
    }

    #[test]
    fn what_came_before_an_unplug_is_read_before_the_failure() {
        let (mut queue, pipe) = start();
        pipe.borrow_mut().send(2);
        pipe.borrow_mut().is_unplugged = true;
        pipe.borrow_mut().ended.push((2, Err(rusb::Error::NoDevice)));
        let outcomes = [(); 3].map(|()| read(&mut queue));
        assert_eq!(outcomes, [Ok(1), Ok(2), Err(rusb::Error::NoDevice)]);
    }
}

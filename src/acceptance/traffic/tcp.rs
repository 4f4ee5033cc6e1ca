//! Several TCP streams at once, timed where the data arrives.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::payload;
use super::window::{Window, check_silence};
use super::worker::{Control, End};
use crate::acceptance::protocol::{Endpoint, Pattern, Side};
use crate::acceptance::record::evidence::{Fault, FaultKind, Reading, Role};
use crate::acceptance::traffic::meter::{Meter, Point};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets TCP's slow start end before the window opens.
const WARM_UP: Duration = Duration::from_millis(100);
const SAMPLE_EVERY: Duration = Duration::from_millis(2);

pub struct TcpEnd {
    side: Side,
    sink_host: String,
    listener: Option<TcpListener>,
    streams: Vec<TcpStream>,
    corrupt: AtomicBool,
}

impl TcpEnd {
    pub fn open(sink_host: String, side: Side) -> Result<(Self, Endpoint), Fault> {
        let mut end = Self { side, sink_host, listener: None, streams: Vec::new(), corrupt: AtomicBool::new(false) };
        let port = match end.side.role {
            Role::Sink => {
                Some(end.listen().map_err(|error| Fault::new(FaultKind::Setup, format!("could not listen: {error}")))?)
            }
            Role::Source => None,
        };
        Ok((end, Endpoint { numbers: port.into_iter().map(u32::from).collect(), ..Endpoint::default() }))
    }

    fn listen(&mut self) -> io::Result<u16> {
        let address = self.sink_host.parse().unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
        let listener = self.listener.insert(TcpListener::bind((address, 0))?);
        listener.set_nonblocking(true)?;
        Ok(listener.local_addr()?.port())
    }

    /// Each stream opens with the seed, so that a stranger who finds the port is not taken for corruption.
    fn dial(&self, port: u16) -> io::Result<TcpStream> {
        let addresses = (self.sink_host.as_str(), port).to_socket_addrs()?;
        let address = addresses.min_by_key(|address| address.is_ipv6()).ok_or(ErrorKind::NotFound)?;
        let mut stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        stream.write_all(&self.side.seed.to_le_bytes())?;
        Ok(stream)
    }

    fn accept_all(&mut self, listener: &TcpListener) -> io::Result<()> {
        let start = Instant::now();
        while self.streams.len() < self.side.traffic.lanes as usize {
            if start.elapsed() > CONNECT_TIMEOUT {
                return Err(ErrorKind::TimedOut.into());
            }
            match listener.accept() {
                Ok((mut stream, _)) => {
                    let mut seed = [0; 8];
                    stream.set_read_timeout(Some(CONNECT_TIMEOUT / 5))?;
                    if stream.read_exact(&mut seed).is_ok() && u64::from_le_bytes(seed) == self.side.seed {
                        stream.set_read_timeout(None)?;
                        self.streams.push(stream);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(SAMPLE_EVERY),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn drain(&self, mut stream: &TcpStream, expected: &[u8], arrived: &AtomicU64) {
        let mut buffer = vec![0; expected.len()];
        let mut offset = 0;
        while let Ok(count @ 1..) = stream.read(&mut buffer[offset..]) {
            self.corrupt.fetch_or(buffer[offset..offset + count] != expected[offset..offset + count], Relaxed);
            arrived.fetch_add(count as u64, Relaxed);
            offset = (offset + count) % expected.len();
        }
    }

    fn time(&self, arrived: &AtomicU64, control: &Control) -> Result<Option<Reading>, Fault> {
        let (size, start) = (self.side.traffic.size, Instant::now());
        let Pattern::Stream { window: length, in_step } = self.side.traffic.pattern else { return Ok(None) };
        let mut window = Window::new(Meter::new(size, length, false), in_step);
        let mut latest = Point::default();
        thread::sleep(WARM_UP);
        while !control.is_closed() {
            let point = Point { messages: arrived.load(Relaxed) / size.0, at: start.elapsed() };
            if point.messages > latest.messages {
                latest = point;
                if let Some(reading) = window.advance(point, 0, control) {
                    return Ok(Some(reading));
                }
            }
            check_silence(point.at - latest.at)?;
            thread::sleep(SAMPLE_EVERY);
        }
        Ok(None)
    }
}

impl End for TcpEnd {
    fn connect(&mut self, peer: Endpoint) -> Result<(), Fault> {
        let Some(&port) = peer.numbers.first() else { return Ok(()) };
        let streams: io::Result<_> = (0..self.side.traffic.lanes).map(|_| self.dial(port as u16)).collect();
        self.streams = streams.map_err(|error| Fault::new(FaultKind::Unreachable, error))?;
        Ok(())
    }

    fn side(&self) -> &Side {
        &self.side
    }

    fn run(&mut self, control: &Control) -> Result<Option<Reading>, Fault> {
        if let Some(listener) = self.listener.take() {
            self.accept_all(&listener).map_err(|error| Fault::new(FaultKind::Unreachable, error))?;
        }
        let (end, payload, arrived) = (&*self, &payload(&self.side), &AtomicU64::new(0));
        thread::scope(|scope| {
            for mut stream in &end.streams {
                scope.spawn(move || match end.side.role {
                    Role::Source => while stream.write_all(payload).is_ok() {},
                    Role::Sink => end.drain(stream, payload, arrived),
                });
            }
            let reading = match end.side.role {
                Role::Sink => end.time(arrived, control),
                Role::Source => {
                    while !control.is_closed() {
                        thread::sleep(SAMPLE_EVERY);
                    }
                    Ok(None)
                }
            };
            // Wakes the threads above. A stream that is already dead has woken its own.
            end.streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
            reading
        })
    }

    fn close(self) -> bool {
        self.corrupt.load(Relaxed)
    }
}

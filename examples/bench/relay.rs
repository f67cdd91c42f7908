//! A distant cluster: a TCP relay on loopback that delays every byte. TLS and HTTP/2 pass through,
//! so each client pays for its own handshakes.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Relays to a port on loopback until the program ends, and returns its own port.
pub fn start(port: u16, round_trip: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let own_port = listener.local_addr()?.port();
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || {
                // The handshake of TCP itself.
                thread::sleep(round_trip);
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
                carry(client.try_clone()?, server.try_clone()?, round_trip / 2)?;
                carry(server, client, round_trip / 2)
            });
        }
    });
    Ok(own_port)
}

/// Reading goes on while earlier bytes wait, so the delay does not limit the bandwidth.
fn carry(mut source: TcpStream, mut sink: TcpStream, delay: Duration) -> io::Result<()> {
    sink.set_nodelay(true)?;
    let (sender, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = source.read(&mut buffer)
            && sender
                .send((Instant::now() + delay, buffer[..length].to_vec()))
                .is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, bytes) in under_way {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            sink.write_all(&bytes)?;
        }
        sink.shutdown(Shutdown::Write)
    });
    Ok(())
}

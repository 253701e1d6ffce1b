//! A user at a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been read.
    read: usize,
}

/// The keyboard's end of a new pseudo-terminal, and the program's.
pub fn open() -> (File, File) {
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let name = ptsname(&keyboard, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    (keyboard.into(), rustix::fs::open(name, flags, Mode::empty()).unwrap().into())
}

impl Terminal {
    pub fn start(plain: Command) -> Self {
        let (keyboard, terminal) = open();
        let mut command = Command::new("setsid");
        command.arg("--ctty").arg(plain.get_program()).args(plain.get_args()).env_clear();
        command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(plain.get_current_dir().unwrap()).env("TERM", "xterm");
        let copy = || terminal.try_clone().unwrap();
        let child = command.stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut display, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = display.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { child, keyboard, screen, read: 0 }
    }

    fn unread(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()[self.read..]).into()
    }

    #[track_caller]
    fn wait(&mut self, what: &str, mut condition: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !condition(self) {
            assert!(start.elapsed().as_secs() < 60, "no {what:?} in:\n{}", self.unread());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits for `text`, and gives what came before it.
    #[track_caller]
    pub fn see(&mut self, text: &str) -> String {
        self.wait(text, |terminal| terminal.unread().contains(text));
        let before = self.unread().split_once(text).unwrap().0.to_owned();
        self.read += before.len() + text.len();
        before
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Until a prompt reads single keys, the terminal itself would act on some.
    pub fn press_at_prompt(&mut self, key: &str) {
        let is_raw = |terminal: &mut Self| {
            !tcgetattr(&terminal.keyboard).unwrap().local_modes.contains(LocalModes::ICANON)
        };
        self.wait("prompt", is_raw);
        self.press(key);
    }

    #[track_caller]
    pub fn answer(&mut self, question: &str, text: &str) {
        self.see(question);
        self.press(&format!("{text}\r"));
    }

    /// Moves down the next menu, and gives the choices that it passed.
    #[track_caller]
    pub fn choose(&mut self, choice: &str) -> String {
        self.see("\x1b[?25l");
        let passed = self.see(choice).rsplit_once("\n> ").unwrap().1.to_owned();
        self.press(&("j".repeat(passed.matches('\n').count()) + "\r"));
        self.see("\x1b[?25h");
        passed
    }

    #[track_caller]
    pub fn finish(mut self, status: i32) {
        self.wait("end", |terminal| terminal.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{}", self.unread());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

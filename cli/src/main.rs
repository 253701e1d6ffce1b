fn main() -> std::process::ExitCode {
    perfrig::command_line()
}

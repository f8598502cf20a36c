fn main() -> std::process::ExitCode {
    axisfs::cli::main()
}

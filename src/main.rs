#[global_allocator]
static ALLOCATOR: axisfs::Allocator = axisfs::Allocator;

fn main() -> std::process::ExitCode {
    axisfs::cli::main()
}

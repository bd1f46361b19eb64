"""C++ files, their syntax trees and the names that they declare."""

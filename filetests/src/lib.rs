//! Reads CLIF files and runs filetests.

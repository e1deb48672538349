"""What a family is: its declaration, the functions that follow from it, and the base class that users subclass."""

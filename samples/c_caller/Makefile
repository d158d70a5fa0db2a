# Needs onnxc's lib/pkgconfig on PKG_CONFIG_PATH. To build elsewhere: make -f path/to/Makefile
VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
ONNXC := $(shell pkg-config --variable=onnxc onnxc)
CPPFLAGS += -I. $(shell pkg-config --cflags onnxc)
CFLAGS += -std=c11 -O2 -Wall -Wextra
CXXFLAGS += -std=c++20 -O2
LDLIBS += $(shell pkg-config --libs onnxc)

c_caller: main.o dial.o
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

main.o dial.o: dial.cpp
main.o: main.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $(filter %.c,$^)

dial.cpp: ../demo/dial.onnx $(ONNXC)
	$(ONNXC) compile $< -o $@

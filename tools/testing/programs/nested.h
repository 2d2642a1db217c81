/* SPDX-License-Identifier: GPL-2.0 */
/* A KVM guest of a few real-mode instructions. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* Count upwards in the first four bytes of the data page. */
#define NESTED_COUNT	"\x66\xff\x06\x00\x10"
#define NESTED_SPIN	NESTED_COUNT "\xeb\xf9"

/* The same, but with a write of 0 to the TSC deadline each time: KVM's fast path. */
#define NESTED_EXITS	"\x66\xb9\xe0\x06\x00\x00\x66\x31\xc0\x66\x31\xd2" \
			NESTED_COUNT "\x0f\x30\xeb\xf7"

#define NESTED_HALT	"\xf4\xeb\xfd"

static int vcpu;

static inline int kvm_call(int fd, unsigned long request, void *argument)
{
	int result = ioctl(fd, request, argument);

	if (result < 0)
		err(1, "KVM ioctl %#lx", request);

	return result;
}

/* Run @code for ever, with the page @data at 0x1000. */
#define nested_run(code, data)	__nested_run(code, sizeof(code), data)

static inline void __nested_run(const char *code, size_t size, void *data)
{
	void *pages[] = {
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), data,
	};
	int vm = kvm_call(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, NULL);
	struct kvm_sregs sregs;

	memcpy(pages[0], code, size);
	for (int slot = 0; slot < 2; slot++)
		kvm_call(vm, KVM_SET_USER_MEMORY_REGION, &(struct kvm_userspace_memory_region){
				 slot, 0, slot * 4096, 4096, (unsigned long)pages[slot] });

	kvm_call(vm, KVM_CREATE_IRQCHIP, NULL);
	vcpu = kvm_call(vm, KVM_CREATE_VCPU, NULL);
	kvm_call(vcpu, KVM_GET_SREGS, &sregs);
	sregs.cs.base = 0;
	sregs.cs.selector = 0;
	kvm_call(vcpu, KVM_SET_SREGS, &sregs);
	kvm_call(vcpu, KVM_SET_REGS, &(struct kvm_regs){ .rflags = 2 });

	while (ioctl(vcpu, KVM_RUN, NULL) && errno == EINTR)
		;
	errx(1, "the nested guest has stopped");
}

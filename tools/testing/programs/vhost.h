/* SPDX-License-Identifier: GPL-2.0 */
/* What a guest's driver does to send through vhost-net. The packets go nowhere. */
#include <err.h>
#include <fcntl.h>
#include <linux/vhost.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define VHOST_TX	1
#define VHOST_SLOTS	256

/* All slots name the one descriptor. */
static struct {
	struct vring_desc	descriptors[VHOST_SLOTS];
	struct {
		atomic_ushort	flags, index;
		__u16		slots[VHOST_SLOTS];
	} sent;
	struct {
		atomic_ushort	flags, index;
		struct vring_used_elem slots[VHOST_SLOTS];
	} done;
	char			packet[64];
} vhost_memory;

static int vhost, vhost_kick, vhost_interrupt;

static inline void vhost_call(unsigned long request, void *argument)
{
	if (ioctl(vhost, request, argument))
		err(1, "vhost ioctl %#lx", request);
}

/* The kernel's worker takes the caller's affinity, and polls for @microseconds when idle. */
static inline void vhost_start(unsigned int microseconds)
{
	struct {
		struct vhost_memory		head;
		struct vhost_memory_region	region;
	} table = { { 1 }, { 0, sizeof(vhost_memory), (unsigned long)&vhost_memory } };
	int backend = socket(AF_PACKET, SOCK_RAW, 0);

	vhost = open("/dev/vhost-net", O_RDWR);
	vhost_kick = eventfd(0, 0);
	vhost_interrupt = eventfd(0, 0);
	if (backend < 0 || vhost < 0)
		err(1, "vhost-net on a packet socket");

	vhost_memory.descriptors[0].addr = vhost_memory.packet - (char *)&vhost_memory;
	vhost_memory.descriptors[0].len = sizeof(vhost_memory.packet);

	vhost_call(VHOST_SET_OWNER, NULL);
	vhost_call(VHOST_SET_MEM_TABLE, &table);
	vhost_call(VHOST_SET_VRING_NUM, &(struct vhost_vring_state){ VHOST_TX, VHOST_SLOTS });
	vhost_call(VHOST_SET_VRING_ADDR, &(struct vhost_vring_addr){
			   .index = VHOST_TX,
			   .desc_user_addr = (unsigned long)vhost_memory.descriptors,
			   .avail_user_addr = (unsigned long)&vhost_memory.sent,
			   .used_user_addr = (unsigned long)&vhost_memory.done });
	vhost_call(VHOST_SET_VRING_KICK, &(struct vhost_vring_file){ VHOST_TX, vhost_kick });
	vhost_call(VHOST_SET_VRING_CALL, &(struct vhost_vring_file){ VHOST_TX, vhost_interrupt });
	vhost_call(VHOST_SET_VRING_BUSYLOOP_TIMEOUT,
		   &(struct vhost_vring_state){ VHOST_TX, microseconds });
	vhost_call(VHOST_NET_SET_BACKEND, &(struct vhost_vring_file){ VHOST_TX, backend });
}

static inline void vhost_send(void)
{
	eventfd_t count;

	while ((__u16)(vhost_memory.sent.index - vhost_memory.done.index) == VHOST_SLOTS)
		eventfd_read(vhost_interrupt, &count);

	vhost_memory.sent.index++;
	if (!(vhost_memory.done.flags & VRING_USED_F_NO_NOTIFY))
		eventfd_write(vhost_kick, 1);
}
